import click

from speakerbox.cli.command import command
from speakerbox.cli.evaluation._evaluation import check_plot_name
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox plot-fitness key 50/clustering.json 50.txt 200/clustering.json 200.txt fitness.png")
@click.argument("key", type=InputFile("key"))
@click.argument("runs", type=InputFile("scores"), metavar="(REPORT SCORES)...", nargs=-1, required=True)
@click.argument("output", type=OutputFile("plot"), metavar="PLOT-OUT", callback=check_plot_name)
def main(key: str, runs: tuple[str, ...], output: str) -> None:
    """Plot EER against the fitness of the clusters that each model was trained on.

    Each REPORT comes from ap-cluster --report, and SCORES from a model trained on that run's labels. Fitness is
    comparable only between runs on the same similarities. The points are also printed as a Markdown table.
    """
    import json

    from speakerbox.evaluation.fitness import FitnessPoint, fitness_table, plot_fitness
    from speakerbox.io.streams import open_input, open_output
    from speakerbox.runtime.errors import InputError
    from speakerbox.workflows.evaluation import read_curves

    if len(runs) % 2:
        raise click.BadParameter("expected a score file after each report")
    curves = read_curves(key, {scores: scores for scores in runs[1::2]}, subset=False)
    points = set()
    for name, scores in zip(runs[::2], runs[1::2], strict=True):
        with open_input(name) as stream:
            try:
                report = json.load(stream)
                run = int(report["iterations"]), int(report["clusters"]), float(report["net_similarity"])
            except ValueError, LookupError, TypeError:
                raise InputError(f"{name}: expected a report from ap-cluster") from None
        points.add(FitnessPoint(*run, 100 * curves[scores].eer().value))
    with open_output(output) as stream:
        plot_fitness(sorted(points), stream, output.rpartition(".")[2].lower())
    click.echo(fitness_table(sorted(points)))
