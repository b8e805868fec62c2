"""`python -m train`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from jaxthread import console
from jaxthread.io.weights import read_weights, write_weights
from train import prepare as preparation
from train.batches import SIZES
from train.calibrate import calibrate as fit_calibration
from train.dataset import Dataset
from train.knn import with_cells
from train.loop import Schedule
from train.stages import STAGES, starting_weights, train_stage

app = console.new_app("Prepare data and train jaxthread's networks.")
log = logging.getLogger("train")

Data = Annotated[Path, typer.Option(help="A folder written by `prepare`.")]


@app.command()
def prepare(
    structures: Annotated[Path, typer.Option(help="A folder of PDB or mmCIF files named by id.")],
    labels: Annotated[Path, typer.Option(help="A TSV with columns id, sccs and optionally split.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    pairs: Annotated[
        list[Path] | None, typer.Option(help="A TSV of ready pairs. May be given several times.")
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(
            min=0, help="New pairs to run TM-align on. Default: 400,000, or 0 with --pairs."
        ),
    ] = None,
    most_pairs: Annotated[int, typer.Option(min=1, help="New training pairs to keep.")] = 190_000,
    max_length: Annotated[int, typer.Option(help="The longest domain in a new pair.")] = SIZES[-1],
    dssp: Annotated[Path | None, typer.Option(help="A TSV with id, ss8, accessibility.")] = None,
    profiles: Annotated[
        Path | None, typer.Option(help="A folder of profiles or MSAs named by id.")
    ] = None,
    refit_projection: Annotated[bool, typer.Option(help="Fit new attention mixtures.")] = False,
) -> None:
    """Split the domains by superfamily and make reference alignments. Running it again resumes."""
    domains = preparation.read_domains(structures, labels)
    if dssp:
        preparation.add_dssp(domains, dssp)
    if profiles:
        preparation.add_profiles(domains, profiles)
    ready = preparation.ready_pairs(pairs or [], domains)
    if attempts is None:
        attempts = 0 if pairs else 400_000
    preparation.prepare(domains, out, ready, attempts, most_pairs, max_length)
    preparation.choose_language(out, domains, refit_projection)


@app.command()
def embed(data: Data) -> None:
    """Run the language model on every domain now. Otherwise each command embeds what it lacks."""
    dataset = Dataset(data)
    dataset.store.fill(domain.protein.sequence for domain in dataset.domains.values())


def add_stage(name: str) -> None:
    def command(
        data: Data,
        out: Annotated[Path, typer.Option(help="The run's folder; weights go to OUT/weights.")],
        steps: Annotated[int, typer.Option(min=1, help="In all, with those already done in OUT.")],
        weights: Annotated[
            Path | None, typer.Option(help="The earlier stages'. The default is the shipped ones.")
        ] = None,
        preset: Literal["shipped", "paper", "tiny"] = "shipped",
        max_length: Annotated[
            int, typer.Option(max=SIZES[-1], help="Longer ones are unused.")
        ] = 208,
        learning_rate: float = STAGES[name].learning_rate,
        save_every: Annotated[int, typer.Option(min=1)] = Schedule.save_every,
        seed: int = Schedule.seed,
    ) -> None:
        schedule = Schedule(steps, learning_rate, save_every=save_every, seed=seed)
        dataset = Dataset(data)
        earlier = starting_weights(dataset, weights, name)
        write_weights(
            out / "weights", train_stage(name, dataset, earlier, preset, max_length, schedule, out)
        )
        log.info("wrote %s; `python -m train calibrate` fits its probabilities", out / "weights")

    app.command(name, help=f"Train {STAGES[name].summary}. Running it again resumes.")(command)


for stage in STAGES:
    add_stage(stage)


@app.command()
def knn(
    data: Data,
    weights: Annotated[Path, typer.Option(help="A folder of weights, which is updated.")],
    cells: Annotated[int, typer.Option(min=1, help="How many training cells to keep.")] = 2**17,
    proteins: Annotated[int, typer.Option(min=2, help="From at most so many domains.")] = 700,
) -> None:
    """Collect ExMachina's training cells, from the pairs that have profiles."""
    write_weights(weights, with_cells(Dataset(data), read_weights(weights), cells, proteins))


@app.command()
def calibrate(
    data: Data,
    weights: Annotated[Path, typer.Option(help="A folder of weights, which is updated.")],
    max_length: Annotated[int, typer.Option(help="Longer pairs are unused.")] = 256,
    only: Annotated[
        list[str] | None, typer.Option(help="A method, screen or lddt. Repeatable.")
    ] = None,
) -> None:
    """Fit confidences, probabilities and expected scores on the held-out superfamilies."""
    write_weights(
        weights, fit_calibration(Dataset(data), read_weights(weights), max_length, only or ())
    )


if __name__ == "__main__":
    console.run(app, "train")
