"""Does the default ever lose to cosine scoring? A seeded sweep of random problems.

    python benchmarks/sweep.py [--problems N] [--seed S] [DIR...]

Each DIR has dev.ark, eval.ark and an utt2spk for each. A problem is a random subset of one of them, from 10 speakers
up, or a random setting of the simulator; some get copies, junk or singletons. The better of centred and whitened cosine
is chosen with the key, and learns its transform from the same vectors as the default.
"""

import argparse
import logging

import numpy as np
from corpus import Corpus, Part

import speakerbox as sb
from speakerbox.corpora.simulate import Population, simulate

MOST_VECTORS = 5000
TEST_VECTORS = 2000


def log_uniform(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def subset(rng, corpus):
    dev, names = corpus.dev, rng.permutation(np.unique(corpus.dev.speakers))
    count, most = log_uniform(rng, 10, min(len(names), 600)), rng.choice([2, 4, 8, 1000, 1000, 1000])
    singletons = min(len(names) - count, 300) * (rng.random() < 0.25)
    sizes = [most] * count + [1] * singletons
    parts = [
        rng.permutation(np.flatnonzero(dev.speakers == name))[:size] for name, size in zip(names, sizes, strict=False)
    ]
    test = corpus.test.take(np.argsort(corpus.test.speakers, kind="stable")[: TEST_VECTORS + 700])
    name = f"{corpus.name}, {count} speakers of at most {most} vectors, {singletons} singletons"
    return Corpus(name, dev.take(np.concatenate(parts)[:MOST_VECTORS]), test)


def simulated(rng):
    settings = {
        "dim": int(rng.choice([30, 100, 200, 400])),
        "separation": rng.choice([2, 3, 4]),
        "session_strength": rng.choice([0, 0.6, 0.6, 2]),
        "channel_strength": rng.choice([0.02, 0.02, 0.2, 1]),
    }
    population, speakers = Population(**settings, seed=rng.integers(1 << 30)), log_uniform(rng, 10, 800)
    vectors, recordings = min(round(speakers * rng.choice([1, 1.5, 3, 8, 8, 30])), MOST_VECTORS), rng.choice([0, 0, 4])
    dev = simulate(population, vectors, speakers, **{"recordings": recordings} if recordings else {})
    test = simulate(population, TEST_VECTORS, 200, skew=0, name="eval", **{"recordings": 4} if recordings else {})
    name = f"simulated, {vectors} vectors of {speakers} speakers, {recordings} recordings, "
    name += ", ".join(f"{key} {value}" for key, value in settings.items())
    return Corpus(
        name,
        Part(dev.data, dev.labels),
        Part(test.data, test.labels, np.array(test.recordings) if recordings else None),
    )


def problem(seed, corpora):
    rng = np.random.default_rng(seed)
    corpus = subset(rng, corpora[rng.integers(len(corpora))]) if corpora and rng.random() < 0.8 else simulated(rng)
    x, scale = corpus.dev.x, corpus.dev.x.std(axis=0)
    if rng.random() < 0.2:
        noise, count = rng.choice([0.01, 0.2, 0.4, 0.6]), rng.integers(1, 4)
        x = np.vstack([x, *(x + noise * scale * rng.normal(size=x.shape) for _ in range(count))])
        corpus.name += f", {count} copies with noise {noise}"
    if rng.random() < 0.15:
        noise, count = rng.choice([0.001, 0.01, 0.1]), max(round(len(x) * rng.choice([0.05, 0.3, 2])), 50)
        x = np.vstack(
            [x, x.mean(axis=0) + scale * (rng.normal(size=x.shape[1]) + noise * rng.normal(size=(count, x.shape[1])))]
        )
        corpus.name += f", {count} of junk with noise {noise}"
    corpus.dev = Part(rng.permutation(x).astype(np.float32), np.zeros(len(x), int))
    return corpus


def ratios(seeds, corpora):
    """The default's EER over the better cosine's, for each problem."""
    for seed in seeds:
        corpus = problem(seed, corpora)
        estimator = sb.SelfTrainedPlda().fit(corpus.dev.x)
        ours, cosine = corpus.eer(estimator.model_), min(corpus.cosines())
        if ours > 1.02 * cosine:
            print(
                f"{seed[1]}: {ours:.2f} against {cosine:.2f}: {corpus.name}: {estimator.report_['model']}", flush=True
            )
        yield ours / cosine if cosine else 1 + ours


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", metavar="DIR")
    parser.add_argument("--problems", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = [(arguments.seed, number) for number in range(arguments.problems)]
    found = np.array(list(ratios(seeds, [Corpus.read(folder) for folder in arguments.folders])))
    print(
        f"{len(found)} problems: median ratio {np.median(found):.2f}, worst {found.max():.2f}, "
        f"{np.sum(found > 1.02)} more than 2% behind, {np.sum(found > 1.1)} more than 10% behind"
    )
