"""`python -m train`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import Weights, read_weights, write_weights
from jaxthread.runtime import console
from jaxthread.values.errors import InputError
from train import hosts
from train import prepare as preparation
from train.batches import LONGEST, SHORTEST
from train.calibrate import LONGEST as CALIBRATED_LENGTH
from train.calibrate import calibrate as fit_calibration
from train.chains import read_chains
from train.dataset import Dataset
from train.knn import CELLS, PROTEINS, with_cells
from train.loop import Schedule
from train.recipe import publish, train_all
from train.residues import sequence_of
from train.samples import Samples
from train.side_chains import RESIDUES, train_packer
from train.stages import STAGES, before, check_features, schedule_of, train_stage
from train.step import Precision
from train.task import Choices, Preset, Where

app = console.new_app("Prepare data and train jaxthread's networks.")
log = logging.getLogger("train")

Data = Annotated[Path, typer.Option(help="A folder written by `prepare`.")]


@app.command()
def prepare(
    structures: Annotated[Path, typer.Option(help="A folder of PDB or mmCIF files named by id.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    labels: Annotated[
        Path | None,
        typer.Option(help="A TSV of id, sccs and optionally split. Default: grouped by TM-align."),
    ] = None,
    chains: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="DIR TSV", help="Whole chains, and a table of the domains in them."),
    ] = None,
    pairs: Annotated[
        list[Path] | None, typer.Option(help="A TSV of ready pairs. May be given several times.")
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(
            min=0, help="New pairs to run TM-align on. Default: 400,000, or 0 with --pairs."
        ),
    ] = None,
    remote: Annotated[
        int, typer.Option(min=0, help="Further attempts, on two superfamilies of one fold.")
    ] = 0,
    most_pairs: Annotated[int, typer.Option(min=1, help="New training pairs to keep.")] = 190_000,
    max_length: Annotated[int, typer.Option(help="The longest domain in a new pair.")] = 512,
    dssp: Annotated[Path | None, typer.Option(help="A TSV with id, ss8, accessibility.")] = None,
    profiles: Annotated[
        Path | None, typer.Option(help="A folder of profiles or MSAs named by id.")
    ] = None,
    refit_projection: Annotated[bool, typer.Option(help="Fit new attention mixtures.")] = False,
    esm: Annotated[
        str | None, typer.Option(help="Another ESM-2, such as facebook/esm2_t33_650M_UR50D.")
    ] = None,
) -> None:
    """Split the domains by superfamily and make reference alignments. Running it again resumes."""
    domains = preparation.read_domains(structures, labels)
    if chains:
        domains |= read_chains(*chains, domains)
    if dssp:
        preparation.add_dssp(domains, dssp)
    if profiles:
        preparation.add_profiles(domains, profiles)
    ready = preparation.ready_pairs(pairs or [], domains)
    if attempts is None:
        attempts = 0 if pairs else 400_000
    preparation.prepare(domains, out, ready, attempts, remote, most_pairs, max_length)
    preparation.choose_language(out, domains, esm, refit_projection)


@app.command()
def embed(data: Data) -> None:
    """Run the language model on every training query now, and not as each stage needs it."""
    dataset = Dataset(data)
    samples = Samples(dataset, Choices.max_length, fixed=True)
    names = [name for name, domain in dataset.domains.items() if domain.part == "train"]
    dataset.store.fill(sequence_of(samples.fixed_query(name, False).table) for name in names)


def add_training(name: str, summary: str) -> None:
    @app.command(name, help=f"Train {summary}. Running it again resumes.")
    def command(
        data: Data,
        out: Annotated[Path, typer.Option(help="The run's folder; weights go to OUT/weights.")],
        steps: Annotated[
            int | None, typer.Option(min=1, help="Of a stage, with those already done in OUT.")
        ] = None,
        weights: Annotated[
            Path,
            typer.Option(help="Of the earlier stages, or to fine-tune.", show_default="shipped"),
        ] = SHIPPED,
        fine_tune: Annotated[
            bool, typer.Option(help="Begin with the networks of --weights.")
        ] = False,
        preset: Preset = Choices.preset,
        max_length: Annotated[
            int, typer.Option(min=SHORTEST, max=LONGEST, help="Longer proteins are cropped.")
        ] = Choices.max_length,
        unfreeze: Annotated[
            int, typer.Option(min=0, help="Top layers of the language model to train with DRNF.")
        ] = 0,
        features: Annotated[
            Where | None,
            typer.Option(help="Where they come from. Default: step, but disk on a CPU."),
        ] = None,
        learning_rate: float | None = None,
        batches: Annotated[
            int | None, typer.Option(min=1, help="In a step. Default: 8, or one a device if more.")
        ] = None,
        cells: Annotated[int | None, typer.Option(min=1, help="The size of a batch.")] = None,
        precision: Annotated[
            Precision | None, typer.Option(help="Default: bfloat16, but float32 on a CPU.")
        ] = None,
        save_every: Annotated[int, typer.Option(min=1)] = Schedule.save_every,
        seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = Schedule.seed,
        coordinator: Annotated[
            str | None, typer.Option(help="For several hosts: the first one's HOST:PORT, or auto.")
        ] = None,
        processes: Annotated[int | None, typer.Option(help="How many hosts there are.")] = None,
        process: Annotated[int | None, typer.Option(help="This one's number, from 0.")] = None,
    ) -> None:
        if unfreeze and name not in ("all", "drnf"):
            raise InputError(
                "--unfreeze belongs to `drnf` or `all`: later stages read its features"
            )
        hosts.join(coordinator, processes, process)
        dataset = Dataset(data)
        given = Weights(dataset.store.config, dataset.store.projection)
        if fine_tune or name not in ("all", "drnf"):
            given = check_features(dataset, read_weights(weights))
        choices = Choices(preset, max_length, unfreeze, given if fine_tune else None, features)
        how = {"batches": batches, "cells": cells, "precision": precision, "save_every": save_every}
        schedules = {
            stage: schedule_of(stage, choices, steps, learning_rate, seed=seed, **how)
            for stage in STAGES
        }
        if name == "all":
            train_all(dataset, choices, schedules, out)
            log.info("wrote %s", out / "weights")
            return
        trained = train_stage(name, dataset, before(name, given), choices, schedules[name], out)
        # A fine-tuned network's outputs keep their meaning, so later stages can read them.
        if fine_tune and not unfreeze:
            trained = replace(given, networks=given.networks | trained.networks)
        publish(out / "weights", trained)
        log.info("wrote %s; `python -m train calibrate` fits its probabilities", out / "weights")


add_training("all", "every stage in order, and calibrate them")
for stage_name, stage in STAGES.items():
    add_training(stage_name, stage.summary)


@app.command()
def knn(
    data: Data,
    weights: Annotated[Path, typer.Option(help="A folder of weights, which is updated.")],
    cells: Annotated[int, typer.Option(min=1, help="How many training cells to keep.")] = CELLS,
    proteins: Annotated[int, typer.Option(min=2, help="From at most so many domains.")] = PROTEINS,
) -> None:
    """Collect ExMachina's training cells, from the pairs that have profiles."""
    write_weights(weights, with_cells(Dataset(data), read_weights(weights), cells, proteins))


@app.command()
def side_chains(
    chains: Annotated[
        tuple[Path, Path],
        typer.Option(metavar="DIR TSV", help="All-atom chains, and a table of ids and splits."),
    ],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    minutes: Annotated[float, typer.Option(min=0, help="Of training, compiling included.")] = 5,
    apart: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of test structures, whose relatives are left out. Repeatable."),
    ] = None,
    residues: Annotated[int, typer.Option(min=64, help="In a step.")] = RESIDUES,
) -> None:
    """Train the side-chain network, which needs no language model and no other stage."""
    from train.side_chain_data import read_examples  # only this command needs parasail

    if out.suffix != ".npz":
        raise InputError(f"{out}: the name must end in .npz")
    train_packer(read_examples(*chains, apart or ()), out, 60 * minutes, residues=residues)


@app.command()
def calibrate(
    data: Data,
    weights: Annotated[Path, typer.Option(help="A folder of weights, which is updated.")],
    max_length: Annotated[
        int, typer.Option(help="Longer proteins are unused.")
    ] = CALIBRATED_LENGTH,
    effort: Annotated[float, typer.Option(min=0.01, help="Scales the number of queries.")] = 1,
    only: Annotated[
        list[str] | None, typer.Option(help="A method, screen or lddt. Repeatable.")
    ] = None,
) -> None:
    """Fit confidences, probabilities and expected scores on the held-out superfamilies."""
    fitted = fit_calibration(Dataset(data), read_weights(weights), max_length, only or (), effort)
    write_weights(weights, fitted)


if __name__ == "__main__":
    hosts.one_device_a_core()
    console.run(app, "train")
