"""Training the side-chain network. The examples stay on the device, and a step names its rows."""

import logging
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxthread.features import side_chains as sc
from jaxthread.features.geometry import unit
from jaxthread.io.packer import PackerWeights, write_packer
from jaxthread.nets.packer import ANGLES, Packer, PackerConfig
from jaxthread.values.errors import InputError

RESIDUES = 1280
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
HIDDEN = 0.005
"""The share of residues that are given as unknown ones."""
TOLD = 0.5
"""The share of an experiment's side chains that their neighbours see as they truly are."""
STYLES = {"native": 0.6, "told": 0.02, "shaken": 0.18, "threaded": 0.2}
SHARPNESS = np.radians(4.0) ** -2
"""Of the von Mises distribution over which a true torsion is spread."""
RIGHT = np.radians(40)
VALIDATIONS, CHECKS = 6, 12
"""How often the weights are validated, and on how many batches of each style."""
UNKNOWN = 20

log = logging.getLogger(__name__)


class Examples(NamedTuple):
    """Every chain's residues, end to end."""

    geometry: Float[np.ndarray, "kind 14 3"]
    kinds: Int[np.ndarray, " residue"]
    backbone: Float[np.ndarray, "residue 4 3"]
    chis: Float[np.ndarray, "residue 4"]
    starts: Int[np.ndarray, " chain+1"]
    shares: Float[np.ndarray, " chain"]
    """How often each is drawn. Those of 0 are for validation."""
    owners: Int[np.ndarray, " pair"]
    """The first chain of each pair of homologs."""
    partners: Int[np.ndarray, " aligned"]
    """For each residue of each pair's first chain, the other's residue, or -1."""


class Rows(NamedTuple):
    """A batch. The first three are indices among all residues, and -1 for none."""

    backbone: Any
    truth: Any
    hint: Any
    has_torsions: Any
    """Whether the template has more than a backbone."""
    noise: Any
    roughness: Any


class Sampler:
    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.rng = examples, np.random.default_rng(seed)
        self.homologs: list[list[np.ndarray]] = [[] for _ in examples.shares]
        ends = np.diff(examples.starts)[examples.owners].cumsum()
        for owner, some in zip(examples.owners, np.split(examples.partners, ends), strict=False):
            self.homologs[owner].append(some)

    def rows(self, chain: int, style: str) -> np.ndarray:
        """A "native" backbone, one "told" some rotamers, a "shaken" one, or a "threaded" one."""
        rng, own = self.rng, np.arange(*self.examples.starts[chain : chain + 2])
        homologs = self.homologs[chain]
        partners = homologs[rng.integers(len(homologs))] if homologs else np.full(len(own), -1)
        truth, hint, noise, drift = own, np.full(len(own), -1), 0.0, 0.0
        if style == "told":
            hint, noise = (
                np.where(rng.random(len(own)) < rng.random(), own, -1),
                rng.uniform(0, 0.1),
            )
        elif style == "threaded" and homologs:
            truth, hint, noise = partners, np.where(partners < 0, -1, own), rng.uniform(0.1, 0.5)
            same = self.examples.kinds[own] == self.examples.kinds[partners]
            drift = rng.uniform(0.7, 1.5) * (1 - same[partners >= 0].mean())
        elif style != "native":
            hint, noise = partners if rng.random() < 0.7 else hint, 0.1 * 14 ** rng.random()
        noises = noise * np.exp(0.4 * np.sin(own * rng.uniform(0.05, 0.3)))
        rows = own, truth, hint, rng.random() < 0.85, noises, np.hypot(noises, drift)
        return np.array(np.broadcast_arrays(*rows))

    def batches(self, drawn: Iterable[tuple[int, str]], size: int) -> Iterator[Rows]:
        """The chain that overfills a batch is cut."""
        waiting, filled = [], 0
        for chain, style in drawn:
            waiting.append(self.rows(chain, style))
            if (filled := filled + waiting[-1].shape[1]) >= size:
                joined = np.concatenate(waiting, 1)[:, :size]
                yield Rows._make([*joined[:4].astype(np.int32), *joined[4:].astype(np.float32)])
                waiting, filled = [], 0

    def training(self) -> Iterator[tuple[int, str]]:
        shares = self.examples.shares / self.examples.shares.sum()
        while True:
            chains = self.rng.choice(len(shares), 1000, p=shares)
            styles = self.rng.choice(list(STYLES), 1000, p=list(STYLES.values()))
            yield from zip(chains, styles, strict=True)


def shaken(backbone: Array, places: Array, noise: Array, key: Array) -> Array:
    """As a model errs: stretches drift together, and each peptide turns between its C-alphas."""
    draws = jax.random.normal(key, (len(noise), 7, 3))
    weights = np.exp(-(np.arange(-5, 6) ** 2) / 8)
    drift = sum(w * jnp.roll(draws[:, 4], k - 5, 0) for k, w in enumerate(weights.tolist()))
    shifts = noise[:, None] * (drift / np.sqrt(3 * (weights**2).sum()) + 0.12 * draws[:, 5])
    built = jnp.tanh(noise / 0.2)
    turns = np.radians(14) * (0.5 + noise) * built * draws[:, 6, 0]
    alphas, leads = backbone[:, sc.CA], jnp.append(jnp.diff(places) == 1, False)[:, None]
    axes = unit(jnp.roll(alphas, -1, 0) - alphas)

    def moved(atoms: Array, share: float) -> Array:
        turned = alphas + sc.turned(atoms - alphas, axes, turns) - atoms
        return leads * (turned + share * (jnp.roll(shifts, -1, 0) - shifts))

    after = moved(jnp.roll(backbone[:, sc.N], -1, 0), 0.63)
    after += leads * (shifts - jnp.roll(shifts, -1, 0))
    moves = [jnp.roll(after, 1, 0), 0 * after, *(moved(backbone[:, a], 0.4) for a in (sc.C, sc.O))]
    return (
        backbone
        + shifts[:, None]
        + jnp.stack(moves, 1)
        + 0.04 * built[:, None, None] * draws[:, :4]
    )


def as_site(stored: dict[str, Array], rows: Rows, key: Array) -> tuple[sc.Site, Array]:
    """And the true torsions. A template's residue that nothing is threaded on stays as it is."""
    keys, own = jax.random.split(key), jnp.arange(len(rows.truth))[:, None]
    near = own + stored["offsets"][rows.backbone]
    hidden = jax.random.bernoulli(keys[0], HIDDEN, rows.truth.shape)
    kinds = stored["kinds"][jnp.where(rows.truth < 0, rows.backbone, rows.truth)]
    # Two chains may be neighbours in the batch and in the store alike.
    follows = (jnp.diff(rows.backbone) == 1) & (jnp.diff(stored["places"][rows.backbone]) == 1)
    places = jnp.append(0, jnp.where(follows, 1, sc.BREAK)).cumsum()
    hinted = (rows.hint >= 0) & (rows.has_torsions > 0)
    site = sc.Site(
        jnp.where(hidden, UNKNOWN, kinds),
        shaken(stored["backbone"][rows.backbone], places, rows.noise, keys[1]),
        places,
        jnp.where(near < len(own), near, own),
        rows.roughness,
        jnp.where(rows.hint < 0, sc.NO_HINT, stored["kinds"][rows.hint]),
        jnp.where(hinted[:, None], stored["chis"][rows.hint], jnp.nan),
    )
    return site, jnp.where(
        ((rows.truth < 0) | hidden)[:, None], jnp.nan, stored["chis"][rows.truth]
    )


def loss(packer: Packer, params: Any, stored: dict[str, Array], rows: Rows, key: Array) -> Array:
    """The cross-entropy of every torsion, from the backbone and then among side chains.

    Those are the first guesses, of which some are put right, as later rounds will put them.
    """
    keys = jax.random.split(key)
    site, truth = as_site(stored, rows, keys[0])
    state, known, truth = (
        packer.read_backbone(params, site),
        jnp.isfinite(truth),
        jnp.nan_to_num(truth),
    )
    guesses = packer.likeliest(*jax.lax.stop_gradient((params, state[0])))
    is_told = jax.random.bernoulli(keys[1], TOLD / (1 + 4 * rows.roughness))
    chis = jnp.where(is_told[:, None] & known, truth, guesses)
    nodes = jnp.stack(
        [state[0], packer.read_side_chains(params, stored["geometry"], site, state, chis)]
    )
    period = jnp.where(jnp.asarray(sc.IS_SYMMETRIC)[site.kinds], np.pi, 2 * np.pi)[..., None]
    wanted = jax.nn.softmax(SHARPNESS * jnp.cos(sc.wrapped(ANGLES - truth[..., None], period)))
    logs = jnp.stack(
        [packer.log_probabilities(params, nodes, truth, chi) for chi in range(sc.CHIS)], -2
    )
    surprises = -(wanted * logs).sum(-1) * known * np.array([1.5, 1, 0.5, 0.4], np.float32)
    return surprises.sum() / (2 * known.sum())


def accuracy(packer: Packer, params: Any, stored: dict[str, Array], rows: Rows) -> Array:
    """Of chi 1, and of chi 1 and 2."""
    site, truth = as_site(stored, rows, jax.random.key(0))
    found = packer.likeliest(params, packer(params, stored["geometry"], site))
    period = jnp.where(jnp.asarray(sc.IS_SYMMETRIC)[site.kinds], np.pi, 2 * np.pi)
    right = jnp.cumprod(~(abs(sc.wrapped(found - truth, period)) > RIGHT), 1)[:, :2]
    return jnp.average(right, 0, jnp.isfinite(truth[:, 0]))


def on_device(examples: Examples) -> dict[str, Array]:
    chains = np.split(examples.backbone, examples.starts[1:-1])
    offsets = [sc.neighbours_of(one) - np.arange(len(one))[:, None] for one in chains]
    stored = {
        "offsets": np.concatenate(offsets, dtype=np.int32),
        "places": np.concatenate([sc.places_of(one) for one in chains]),
        "kinds": examples.kinds.astype(np.int32),
    }
    return jax.device_put(
        stored | {k: getattr(examples, k) for k in ("geometry", "backbone", "chis")}
    )


def first_parameters(packer: Packer, site: Any, rng: np.random.Generator) -> Any:
    """Drawn on the host, as Flax would draw them, which spares compiling for it."""

    def drawn(path: Any, leaf: Any) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, path[-1].key == "scale", np.float32)
        return rng.normal(0, 0.7 * leaf.shape[0] ** -0.5, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(drawn, jax.eval_shape(packer.initialise, jax.random.key(0), site))


def train_packer(
    examples: Examples,
    out: Path,
    seconds: float,
    config: PackerConfig = PackerConfig(),  # noqa: B008
    residues: int = RESIDUES,
) -> None:
    """The learning rate falls to 0 as the time runs out. `out` is written at each validation."""
    deadline, sampler = time.monotonic() + seconds, Sampler(examples, 0)
    packer = Packer(config)
    stored, held_out = on_device(examples), np.flatnonzero(examples.shares == 0).tolist()
    paired = [chain for chain in held_out if sampler.homologs[chain]]
    checks = {
        style: list(islice(sampler.batches(((c, style) for c in chains), residues), CHECKS))
        for style, chains in (("native", held_out), ("threaded", paired))
    }
    if not all(checks.values()):
        raise InputError(f"the split val needs {residues:,} residues, in chains with homologs")
    site = jax.eval_shape(as_site, stored, checks["native"][0], jax.random.key(0))[0]
    params = first_parameters(packer, site, sampler.rng)
    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.contrib.muon(1.0, weight_decay=WEIGHT_DECAY, consistent_rms=0.2),
    )

    @jax.jit
    def update(state: Any, stored: Any, rows: Rows, step: int, pace: float) -> Any:
        (params, mean, moments), key = state, jax.random.fold_in(jax.random.key(0), step)
        value, slopes = jax.value_and_grad(partial(loss, packer))(params, stored, rows, key)
        changes, moments = optimiser.update(jax.tree.map(jnp.nan_to_num, slopes), moments, params)
        params = jax.tree.map(lambda old, change: old + pace * change, params, changes)
        return (params, optax.incremental_update(params, mean, 1 / (1 + step / 30)), moments), value

    measure = jax.jit(partial(accuracy, packer))
    state = jax.device_put((params, params, jax.jit(optimiser.init)(params)))
    progress, checked, start, losses = 0.0, 0, 0.0, []
    for step, rows in enumerate(sampler.batches(sampler.training(), residues), 1):
        pace = LEARNING_RATE * min(step / 50, 1, (1 - progress) / 0.8)
        state, value = update(state, stored, rows, step, pace)
        losses.append(float(value))
        start = start or time.monotonic()
        progress = (time.monotonic() - start) / max(deadline - start, 1e-3)
        if progress * VALIDATIONS >= checked + 1:
            write_packer(out, PackerWeights(config, jax.device_get(state[1]), examples.geometry))
            log.info("step %d: loss %.4f", step, np.mean(losses))
            for style, batches in checks.items():
                shares = np.mean([measure(state[1], stored, batch) for batch in batches], 0)
                log.info("  %s: chi 1 %.3f, chi 1 and 2 %.3f", style, *shares)
            checked, losses = int(progress * VALIDATIONS), []
        if progress >= 1:
            return
