"""The `jaxthread` command."""

from jaxthread.cli.libraries import download, index, merge, remove
from jaxthread.cli.packing import pack
from jaxthread.cli.pairwise import align, model
from jaxthread.cli.searching import realign, search, thread
from jaxthread.runtime import console

app = console.new_app("Protein threading: rank templates, align to them and build a model.")
for command in (thread, search, align, realign, model, pack, download, index, remove, merge):
    app.command()(command)


def main() -> None:
    console.keep_compiled_code()
    console.run(app, "jaxthread")
