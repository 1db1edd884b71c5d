"""The command line of a benchmark made of several tables, each of which can be run alone."""

import argparse
from collections.abc import Callable, Sequence

import fastsoftimpute as fsi

from . import workloads
from .timing import machine

Section = Callable[[argparse.Namespace], None]


def run(parser: argparse.ArgumentParser, sections: Sequence[Section]) -> None:
    """Parse the command line, then run the sections that it names, or else all of them."""
    by_name = {section.__name__: section for section in sections}
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.epilog = "sections:\n" + "\n".join(
        f"  {name:12} {(section.__doc__ or '').splitlines()[0]}"
        for name, section in by_name.items()
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    workloads.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(by_name):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(by_name)}")
    for name in options.sections or by_name:
        try:
            by_name[name](options)
        except workloads.Unavailable as reason:
            print(f"\n{name}: skipped: {reason}\n")
    print(f"{machine()}; {fsi.kernel_level()} kernels.")
