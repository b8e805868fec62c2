"""The report's words and files, and what it does in Chromium, on results that are made by hand."""

import csv
import io
import re
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect
from rich.console import Console

from eval.page import chromium, invented
from jaxthread import Alignment, Hit, Model
from jaxthread.cli import jobs, searching
from jaxthread.features.secondary_structure import secondary_structure
from jaxthread.report.columns import groups
from jaxthread.report.findings import Findings
from jaxthread.report.page import report
from jaxthread.report.terminal import show
from jaxthread.results import Hits
from jaxthread.values.carried import Assembly, Bound
from jaxthread.values.model import Domain
from jaxthread.values.proteins import Protein

MARKUP = "</script>\"><img/src=x/onerror=document.title='ran'>[bold]$\\x$"
DOMAINS = np.arange(70), np.arange(70, 140)
NO_WEBGL = """for (const {prototype} of [HTMLCanvasElement, OffscreenCanvas]) {
  const real = prototype.getContext;
  prototype.getContext = function (kind) { return /gl/.test(kind) ? null : real.call(this, kind); };
}"""
ATOMS_SHOWN = """(style) => document.getElementById("viewer").viewer.selectedAtoms({})
  .filter((atom) => atom.style[style]).map(({x, y, z}) => [x, y, z])"""
VIEW = "document.getElementById('viewer').viewer.getView()"
expect.set_options(timeout=30_000)


def hit_of(alignment):
    found = alignment.probability, alignment.expected_tm, alignment, np.exp(-alignment.score)
    return Hit(alignment.template.name, *found)


@pytest.fixture(scope="module")
def results(capsid):
    """The capsid twice over and a tail. Each copy has a template, and two more hits are poor."""
    query = Protein(name=MARKUP, sequence=2 * capsid.sequence + "GSGSGSGSGS")
    numbers = (*map(str, range(151, 176)), "175A", *map(str, range(176, 180)))
    named = replace(capsid, numbers=(*numbers, *map(str, range(1001, 1041))))
    # This one lies elsewhere, and turned, so that it has to be superposed.
    turned = np.roll(capsid.alpha_carbons, 1, axis=1) + 200
    odd = replace(capsid, name=MARKUP, description=MARKUP, alpha_carbons=turned, atoms=None)
    pairs = np.column_stack([range(70)] * 2)
    first = Alignment(query, named, pairs, np.linspace(0.2, 1, 70), 6.0, 0.42, domains=DOMAINS)
    second = replace(first, template=odd, pairs=np.add(pairs, (70, 0)), score=1.0, expected_tm=0.35)
    poor = replace(first, template=replace(capsid, name="poor"), score=-3.0, expected_tm=0.44)
    empty = replace(poor, pairs=pairs[:0], confidence=np.zeros(0), score=-9.0, expected_tm=0.0)

    model = Model(query.sequence, np.zeros(0), np.repeat([0.95, 0.6, 0.25], [70, 70, 10]), ())
    atoms = np.full((150, 15, 3), np.nan)
    for (i, slot), name in np.ndenumerate(model.atom_names):
        if name:
            atoms[i, slot] = capsid.atom(name)[i % 70] + (40 * (i // 70), 0, 0)
    pae, motion = np.full((150, 150), 20.0), np.eye(4)
    pae[:70, :70], pae[70:140, 70:140], pae[:70, 70:], motion[1, 3] = 2, 5, 26, 60
    zinc = Bound(
        *("ZN", MARKUP, "A", "1", ("ZN",), ("Zn",), np.array([[1.0, 2, 3]])),
        **{"template": "1A8O", "site": (3, 4, 9), "identity": 1.0, "rmsd": 0.2},
    )
    model = replace(
        model,
        atoms=atoms[:, :5],
        heavy_atoms=atoms,
        alignments=(first, second),
        pae=pae,
        domains=tuple(Domain(residues, ()) for residues in DOMAINS),
        disorder=1 - model.confidence,
        ligands=(zinc,),
        assembly=Assembly("1A8O", (np.eye(4), motion), ((zinc,), ()), np.arange(5), 0.8, 0),
    )
    return Hits(map(hit_of, (first, second, poor, empty))), model


@pytest.fixture(scope="module")
def nothing(results):
    """As the builder has it: the first hit is among the alignments, though it is unlikely."""
    hits, model = results
    domains = (Domain(np.arange(150), ("poor",)),)
    bare = {"ligands": (), "assembly": None, "heavy_atoms": None, "disorder": None}
    return hits[2:], replace(model, alignments=(hits[2].alignment,), domains=domains, **bare)


def verdict(hits, model):
    page = report(Findings(hits, model), {})
    text = re.search(r'<main>\s*<section class="verdict.*?</section>', page, re.S)[0]
    return " ".join(re.sub("<[^>]*>", "", text).replace("\N{EN DASH}", "-").split())


def test_the_verdict_gives_each_domain_its_template_and_its_own_figures(results):
    heading, first, second = verdict(*results).split(" Domain ")
    assert heading.startswith("Templates were found for both domains")
    assert "residues 1-70 Built on 1A8O, HIV CAPSID. It very likely has" in first
    assert "TM-score 0.90 for this domain. The backbone should be accurate" in first
    assert "It may have the same fold" in second
    assert "TM-score 0.75 for this domain. The model is a rough guide" in second
    assert "arrangement is unknown" in second
    assert "No domain residues 141-150" in second
    hits, model = results
    three = (*model.domains, Domain(np.arange(140, 150), ()))
    pae = np.where(np.arange(150)[:, None] < 70, 5, model.pae)
    assert "unknown: domain 2 against 3." in verdict(hits, replace(model, domains=three, pae=pae))
    assert "arrangement" not in verdict(hits, replace(model, pae=model.pae / 2))
    half = verdict(hits, replace(model, alignments=model.alignments[:1]))
    assert "1 of 2 domains" in half
    assert "71-140 No template." in half


def test_a_good_domain_does_not_hide_a_poor_stretch(results):
    hits, model = results
    whole, confidence = hits[0].alignment, model.confidence.copy()
    late = replace(whole, pairs=whole.pairs[15:], confidence=np.full(55, 0.9))
    confidence[:12] = confidence[30:35] = 0.3
    text = verdict([hit_of(late)], replace(model, alignments=(late,), confidence=confidence))
    assert re.search(r"Residues 1-15 have no template\. The fold .* rely on residues 1-12\. ", text)


def test_an_unlikely_hit_is_never_called_a_template(nothing):
    hits, model = nothing
    for domains, words in ((model.domains, "predicted distances"), ((), "may be disordered")):
        text = verdict(hits, replace(model, domains=domains))
        assert text.startswith("No template is likely")
        assert words in text
        assert "poor" not in text
    assert "template" not in Findings(*nothing).summary()


def test_a_permutants_pieces_count_as_one_template(results):
    hits, model = results
    whole = hits[0].alignment
    pieces = [
        replace(whole, pairs=whole.pairs[side], confidence=np.full(35, 0.9), expected_tm=0.21)
        for side in (slice(35), slice(35, None))
    ]
    text = verdict(list(map(hit_of, pieces)), replace(model, alignments=tuple(pieces)))
    assert re.search(r"CAPSID, in 2 pieces\..*TM-score 0\.90", text)


def test_a_group_starts_wherever_counting_on_would_give_the_wrong_number(results):
    found = list(groups(results[0][0].alignment))
    numbers = [(*group.lines.split("\n")[::4], group.is_jump) for group in found]
    assert numbers[2:6] == [
        *(("21", "171", False), ("26", "175A", True)),
        *(("31", "1001", True), ("41", "1011", False)),
    ]


def test_names_stay_text_in_the_page_and_in_a_notebook(results):
    hits, model = results
    pages = [report(Findings(*results), {MARKUP: MARKUP})]
    pages += [shown._repr_html_() for shown in (hits, hits[0], model)]
    assert all("img/src=x" in page and "<img/src" not in page for page in pages)
    assert not re.search(r"""src=["']?(http|//)""", pages[0])


def test_the_bulkiest_page_of_1000_residues_and_100_hits_is_under_5_mb():
    page = report(invented(1000, 100), {})
    assert page.count("<article") == 100
    assert len(page.encode()) < 5e6


@pytest.fixture
def thread(command, results, nothing, data, tmp_path, monkeypatch):
    """The command, with those results for each query but "none" and "fails"."""

    def search(queries, *_):
        return ({"none": nothing[0], "fails": []}.get(one.name, results[0]) for one in queries)

    def build(hits, seed):
        return (results if len(hits) == len(results[0]) else nothing)[1]

    def run(names, *options):
        (tmp_path / "q.fa").write_text("".join(f">{n}\n{results[1].sequence}\n" for n in names))
        templates = data / "1A8O.cif.gz"
        return command("thread", tmp_path / "q.fa", templates, "-o", tmp_path / "out", *options)

    monkeypatch.setattr(searching, "search_proteins", search)
    monkeypatch.setattr(jobs, "build_model", build)
    monkeypatch.setattr(jobs, "handoff_files", lambda model: {})
    return run


def summary_in(folder):
    with (folder / "out/summary.tsv").open() as file:
        return list(csv.DictReader(file, dialect="excel-tab"))


def test_the_summary_gathers_shards_failures_and_earlier_runs(thread, tmp_path):
    thread(["earlier"])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["earlier"]
    names = ["index.html", "none", "=sum", "fails"]
    assert thread(names, "--shard", "1/2")[0] == 0
    assert [row["status"] for row in summary_in(tmp_path)][1:3] == ["no template", "no result"]
    assert thread(names, "--shard", "2/2")[0] == 1
    rows = summary_in(tmp_path)
    assert [(row["query"], row["folder"], row["template"]) for row in rows] == [
        *(("index.html", "index.html_2", "1A8O"), ("none", "none", "")),
        *(("'=sum", "_sum", "1A8O"), ("fails", "", ""), ("earlier", "earlier", "1A8O")),
    ]
    assert (rows[0]["domain_tm"], rows[0]["domains_with_template"]) == ("0.9", "2")


def test_an_index_of_the_users_own_is_kept(thread, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/index.html").write_text("mine")
    code, _, messages = thread(["a", "b"])
    assert (code, (tmp_path / "out/index.html").read_text()) == (0, "mine")
    assert "the queries are not listed" in messages


@pytest.mark.parametrize("config", ["{", "{}", "[]"])
def test_damaged_weights_are_named_before_any_search(thread, tmp_path, config):
    (tmp_path / "config.json").write_text(config)
    assert "cannot read the weights" in thread(["a"], "--weights", tmp_path)[0]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs `chromium` on the PATH, such as Debian's package")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def window(browser):
    """A new one costs more than most tests do."""
    return browser.new_context(offline=True).new_page().context


@pytest.fixture
def visit(browser, window, results, tmp_path):
    """Opens a page, by default the results'. It may raise no error, and ask for no address."""
    faults = []

    def opened(page=None, webgl=False, width=1280, **options):
        if not isinstance(file := page, Path):
            text = page or report(Findings(*results), {})
            (file := tmp_path / "page.html").write_text(text, "utf-8")
        new = browser.new_page(offline=True, **options) if options else window.new_page()
        tab = stack.enter_context(new)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda one: one.url.startswith("http") and faults.append(one.url))
        if not webgl:
            tab.add_init_script(NO_WEBGL)
        tab.goto(file.as_uri())
        if webgl:
            tab.wait_for_selector(".ready .drawn")
        return tab

    with ExitStack() as stack:
        yield opened
    assert not faults


def at(locator, across, down=0.5):
    """A point of the window, by its shares of an element."""
    locator.evaluate("one => one.scrollIntoView({block: 'center'})")
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def selection(tab):
    return tab.evaluate(
        "[...document.querySelectorAll('#sequence .selected')].map(one => +one.dataset.residue + 1)"
    )


def test_the_tracks_sequence_alignment_and_errors_share_one_selection(visit):
    tab = visit()
    status, track = tab.locator("#status"), tab.locator(".tall")
    assert tab.title().startswith(MARKUP)
    tab.click("#sequence [data-residue='26']")
    expect(status).to_contain_text(re.compile(r"27 · domain 1 · .*0\.95 · matches .176 of 1A8O"))
    marked = tab.locator("#hit1 pre[style*=gradient]")
    expect(marked).to_contain_text("175A")
    tab.mouse.click(*at(tab.locator("#hit1 pre").nth(5), 0.25))
    expect(status).to_contain_text(re.compile(r"43 .* matches .1013 of 1A8O, with confidence 0\.6"))

    tab.mouse.move(*at(track, 65.5 / 150))
    tab.mouse.down()
    tab.mouse.move(*at(track, 74.5 / 150))
    tab.mouse.up()
    assert selection(tab) == list(range(66, 76))
    for column, row, error in ((100, 10, 26), (10, 100, 20)):
        tab.mouse.click(*at(tab.locator("#pae"), (column - 0.5) / 150, (row - 0.5) / 150))
        expect(status).to_contain_text(re.compile(rf".{row} held .* .{column} is about {error} Å"))
    tab.locator("a.select").first.click()
    assert selection(tab) == [4, 5, 10]


def test_all_is_reached_by_keyboard(visit):
    tab = visit()
    tab.fill("#find input", "151")
    tab.keyboard.press("Enter")
    assert "1 to 150" in tab.locator("#find input").evaluate("one => one.validationMessage")
    tab.fill("#find input", " 80 - 81 ")
    for key in ("Enter", "Tab", "ArrowRight", "Shift+ArrowLeft", "Shift+ArrowLeft"):
        tab.keyboard.press(key)
    assert selection(tab) == [80, 81, 82]
    tab.keyboard.press("Home")
    tab.locator(".hits .choose").nth(1).press("Enter")
    expect(tab.locator("article:visible .name")).to_have_text(MARKUP)
    expect(tab.locator("#status")).to_contain_text(f"no match in {MARKUP}")
    tab.keyboard.press("Escape")
    assert selection(tab) == []


def test_the_table_sorts_and_filters_and_print_follows_it(visit):
    tab = visit()
    names, printed = tab.locator(".hits .choose:visible"), tab.locator("article:visible")
    link = tab.locator(".hits").get_by_role("link", name="HIV CAPSID")
    assert link.get_attribute("href") == "https://www.rcsb.org/structure/1A8O"
    for order in (["poor", "1A8O", MARKUP, "poor"], ["poor", MARKUP, "1A8O", "poor"]):
        tab.get_by_role("button", name="Expected TM").click()
        assert names.all_inner_texts() == order
    tab.emulate_media(media="print")
    assert printed.count() == 4
    adjust = "one => getComputedStyle(one, '::before').printColorAdjust"
    assert tab.locator(".key .swatch").first.evaluate(adjust) == "exact"
    tab.emulate_media(media="screen")
    tab.check("[name=likely]")
    assert names.all_inner_texts() == [MARKUP, "1A8O"]
    tab.select_option("[name=domain]", "2")
    assert names.all_inner_texts() == [MARKUP]
    tab.select_option("[name=domain]", "")
    tab.fill("[name=text]", "Capsid hiv")
    assert names.all_inner_texts() == ["1A8O"]
    tab.emulate_media(media="print")
    assert printed.count() == 1


def test_the_3d_view_shows_what_is_asked_for_and_lets_the_page_scroll(visit, results):
    tab, model = visit(webgl=True), results[1]

    def shown(style):
        tab.evaluate("new Promise(requestAnimationFrame)")
        return np.array(tab.evaluate(ATOMS_SHOWN, style))

    zinc = model.ligands[0].positions
    assert shown("sphere") == pytest.approx(np.vstack([model.alpha_carbons[:70], zinc]), abs=0.1)
    tab.uncheck("[name=ligands]")
    tab.locator(".hits .choose").nth(1).click()
    assert shown("sphere") == pytest.approx(model.alpha_carbons[70:140], abs=0.1)
    tab.uncheck("[name=hit]")
    tab.check("[name=sides]")
    assert len(shown("stick")) == 150 + np.isfinite(model.heavy_atoms[:, 4:14, 0]).sum()
    tab.uncheck("[name=sides]")
    tab.fill("#find input", "30")
    tab.keyboard.press("Enter")
    assert shown("sphere") == pytest.approx(model.alpha_carbons[29:30], abs=0.01)

    start, middle = tab.evaluate(VIEW), at(tab.locator("#viewer"), 0.5)
    tab.mouse.move(*middle)
    top = tab.evaluate("scrollY")
    tab.mouse.wheel(0, 50)
    tab.wait_for_function(f"() => scrollY > {top}")
    assert tab.evaluate(VIEW) == start
    tab.locator("#viewer").press("ArrowLeft")
    assert tab.evaluate(VIEW) != start
    tab.click("#reset")
    assert tab.evaluate(VIEW) == pytest.approx(start)

    tab.keyboard.press("Escape")
    where = "([x, y, z]) => document.getElementById('viewer').viewer.modelToScreen({x, y, z})"
    point = tab.evaluate(where, model.alpha_carbons[90].tolist())
    tab.mouse.click(point["x"], point["y"] - tab.evaluate("scrollY"))
    assert len(selection(tab)) == 1
    assert 70 < selection(tab)[0] <= 140
    highest = shown("cartoon")[:, 1].max()
    tab.check("[name=assembly]")
    assert shown("cartoon")[:, 1].max() == pytest.approx(highest + 60, abs=6)


def test_a_phone_fits_the_page_and_scrolls_past_the_model(visit, nothing):
    tab = visit(report(Findings(*nothing), {}), True, 390, is_mobile=True, has_touch=True)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert tab.evaluate(ATOMS_SHOWN, "sphere") == []
    tools = tab.context.new_cdp_session(tab)

    def swipe(across, down):
        x, y = at(tab.locator("#viewer"), 0.5)
        before = tab.evaluate(VIEW), tab.evaluate("scrollY")
        for kind, share in (("Start", 0), ("Move", 0.5), ("Move", 1), ("End", None)):
            points = [] if share is None else [{"x": x + share * across, "y": y + share * down}]
            tools.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        return before

    view, _ = swipe(100, 0)
    tab.wait_for_function(f"(old) => {VIEW}.some((value, i) => value !== old[i])", arg=view)
    _, top = swipe(0, -100)
    tab.wait_for_function(f"() => scrollY > {top}")


@pytest.mark.parametrize("scripts", [True, False])
def test_without_webgl_or_scripts_there_is_a_picture_and_a_reason(visit, scripts):
    tab = visit(width=390) if scripts else visit(width=390, java_script_enabled=False)
    tab.wait_for_selector("html.ready" if scripts else "html")
    assert tab.locator(".sketch").is_visible()
    assert tab.locator(".sketch [data-residue]").count() == 150
    assert "scripts and WebGL" in tab.inner_text("#model")
    assert not re.search("TypeError|Reset", tab.inner_text("#model"))
    assert tab.locator("article:visible").count() == (1 if scripts else 4)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_the_index_leads_to_reports_that_carry_their_files_and_settings(visit, thread, tmp_path):
    thread(["none", MARKUP], "--seed", "7", "--no-mask-plddt", "--exclude", "a b")
    tab = visit(tmp_path / "out/index.html", width=390)
    assert tab.inner_text("h1") == "1 of 2 queries have a template"
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    tab.check("[name=likely]")
    assert tab.locator("tbody th:visible").all_inner_texts() == [MARKUP]
    tab.click("tbody a:visible")
    expect(tab.locator(".made")).to_contain_text("--seed 7 --exclude 'a b'")
    made = tab.inner_text(".made")
    assert re.search(r"jaxthread \d.*shipped \(arrays-.*1A8O.cif.gz: .*--no-mask-plddt", made, re.S)
    folder = tmp_path / "out" / summary_in(tmp_path)[1]["folder"]
    for name in ("model.pdb", "alignments.fasta", "hits.tsv"):
        with tab.expect_download() as saving:
            tab.click(f"text=Save {name}")
        assert saving.value.suggested_filename == name
        assert saving.value.path().read_bytes() == (folder / name).read_bytes()


def test_a_notebooks_model_works_in_its_frame_and_leaves_the_notebook_alone(visit, results):
    tab = visit(f"<meta charset=utf-8><p id=cell>text</p>{results[1]._repr_html_()}")
    assert "Built on 1A8O" in tab.inner_text(".verdict")
    assert tab.locator("#cell").evaluate("one => getComputedStyle(one).marginTop") == "16px"
    frame = tab.frame_locator("iframe")
    frame.locator("html.ready").wait_for()
    frame.locator("#find input").fill("5")
    frame.locator("#find input").press("Enter")
    expect(frame.locator("#status")).to_contain_text("155 of 1A8O")


def test_a_terminal_gets_the_text_format_in_colour(results):
    alignments, screen = [hit.alignment for hit in results[0]], io.StringIO()
    show(
        alignments,
        Console(file=screen, force_terminal=True, color_system="truecolor", no_color=False),
    )
    assert "48;2;91;58;155" in screen.getvalue()
    assert re.sub(r"\x1b\[[\d;]*m", "", screen.getvalue()) == "\n".join(
        a.format() for a in alignments
    )


def test_the_plot_has_every_pair(results):
    figure = Figure()
    axes = results[0][0].alignment.plot(figure.subplots())
    figure.savefig(io.BytesIO())
    assert sum(len(dots.get_offsets()) for dots in axes.collections) == 70


def test_the_capsids_helices_are_found(capsid):
    # The entry's first HELIX records are 161-175 and 179-187, and its chain starts at 151.
    assert secondary_structure(capsid.alpha_carbons)[10:37] == "H" * 16 + "--" + "H" * 9
