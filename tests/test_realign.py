"""Another program's hits: how large its database was, and which structures it means."""

from dataclasses import replace

import pytest

from jaxthread.io.coordinates import as_pdb
from jaxthread.io.hhr import read_hhr
from jaxthread.io.text import write_text
from jaxthread.library.named import named_templates

SIZE = 50_000


def report(command, diversities, stated, threshold=1000):
    """With E-values as HHblits makes them, for a query of diversity 3."""
    lines = ["Match_columns 70", "Neff 3.0", "Searched_HMMs 34", f"Command       {command}", ""]
    for number, diversity in enumerate(diversities, 1):
        pvalue = 1.3 * 10.0 ** (3 * number - 14)
        evalue = pvalue * SIZE * (threshold / SIZE) ** (0.4 + 0.02 * (diversity - 1) * 0.8)
        lines.append(
            f"{number:3} 1ab{number}_A 2.5 protein   99.0 {evalue:7.2G} {pvalue:7.2G}  "
            "116.2   0.0   22    7-28     10-31  (82)"
        )
    for number, diversity in enumerate(diversities if stated else (), 1):
        lines += ["", f"No {number}", f">1ab{number}_A", f"Probab=99  Template_Neff={diversity}"]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (report("/opt/bin/hhblits -i q.fa", [9, 7, 11], True), SIZE),
        (report("hhblits -i q.fa", [9, 1, 11], False), SIZE),
        (report("hhblits_omp -pre_evalue_thresh 10", [9, 7, 11], True, 10), SIZE),
        (report("hhblits -noprefilt", [9, 7, 11], True), 34),
        (report("hhsearch -i hhblits/q.a3m", [9, 7, 11], True), 34),
    ],
)
def test_the_database_is_counted_before_the_prefilter(tmp_path, text, size):
    (tmp_path / "h.hhr").write_text(text)
    assert read_hhr(tmp_path / "h.hhr").searched == pytest.approx(size, rel=0.1)


def test_a_chains_letter_case_matters_and_an_entrys_does_not(capsid, piece, tmp_path):
    for stem, chain, length in [("4v4b_a", "a", 30), ("5abc_a", "a", 40), ("6xyz_b", "B", 50)]:
        template = replace(piece(capsid, 0, length), chain=chain)
        write_text(tmp_path / f"{stem}.pdb", as_pdb(template, as_author=True))
    write_text(tmp_path / "5ABC.pdb", as_pdb(capsid))
    with named_templates(tmp_path, ["4v4b_A", "4V4B_a", "5abc_A", "6XYZ_B"]) as library:
        found = {entry.name: entry.length for entry in library.entries()}
    assert found == {"4V4B_a": 30, "5abc_A": 70, "6XYZ_B": 50}
