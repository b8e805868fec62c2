// Sorting and filtering the page's table.
{
  const table = document.querySelector(".listing");
  const filters = document.querySelector(".filters");
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];

  function sortBy(heading) {
    const other = { ascending: "descending", descending: "ascending" };
    const order = other[heading.getAttribute("aria-sort")] ?? heading.dataset.first ?? "ascending";
    headings.forEach((one) => one.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (...both) => {
      const [a, b] = both.map((row) => row.cells[heading.cellIndex]);
      const [x, y] = [a.dataset.value, b.dataset.value];
      if (x === undefined) return sign * collator.compare(a.textContent, b.textContent);
      return (x === "") - (y === "") || sign * (x - y);
    };
    table.tBodies[0].append(...[...rows].sort(compare));
  }

  function filter() {
    const { text = "", domain, likely } = Object.fromEntries(new FormData(filters));
    const words = text.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const names = [...row.querySelectorAll(".name")].map((cell) => cell.textContent).join(" ");
      row.hidden =
        !words.every((word) => names.toLowerCase().includes(word)) ||
        Boolean(likely && row.matches(".unlikely")) ||
        Boolean(domain && !row.dataset.domains.split(" ").includes(domain));
      const link = row.querySelector(".choose");
      if (link) document.querySelector(link.hash).classList.toggle("filtered", row.hidden);
    }
    const shown = rows.filter((row) => !row.hidden).length;
    filters.querySelector("output").value = `${shown} of ${rows.length}`;
  }

  for (const heading of headings) {
    const button = document.createElement("button");
    heading.prepend(button);
    button.append(button.nextSibling);
    button.onclick = () => sortBy(heading);
  }
  filters.oninput = filter;
  filters.onsubmit = (event) => event.preventDefault();
  filter();
}
