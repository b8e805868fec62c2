import pytest

from jaxthread.io.coordinates import write_chain
from train import prepare


@pytest.fixture(scope="session")
def structures(dehydrogenases, piece, tmp_path_factory):
    """Two domains of two homologs, and a file of their labels."""
    folder, labels = tmp_path_factory.mktemp("pdb"), ["id\tsccs\tsplit", "absent\tc.2.1.1\ttrain"]
    for protein in dehydrogenases:
        for start, sccs in ((0, "c.2.1.5"), (160, "d.162.1.1")):
            name = f"{protein.name}_{start}"
            write_chain(folder / f"{name}.pdb", piece(protein, start, start + 80))
            labels.append(f"{name}\t{sccs}\ttrain")
    (folder / "labels.tsv").write_text("\r\n".join(labels))
    return folder


@pytest.fixture(scope="session")
def prepared(structures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    domains = prepare.read_domains(structures, structures / "labels.tsv")
    prepare.prepare(domains, folder, [], attempts=10, remote=0, most_pairs=10, max_length=96)
    prepare.choose_language(folder, domains, None, refit=False)
    return folder
