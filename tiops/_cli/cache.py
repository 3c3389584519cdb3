"""Show the cache of compiled kernels, or clear it."""

import argparse

from tiops._runtime.codegen import kernel_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every kernel; running programs are not harmed")


def run(options: argparse.Namespace) -> int:
    root = kernel_cache.root()
    if options.clear:
        count = len(kernel_cache.entries(root))
        try:
            kernel_cache.trim(root, 0)
        except OSError as error:
            options.parser.exit(1, f"cannot clear the cache: {error}\n")
        print(f"removed {count:,} kernels")
    entries, usable = kernel_cache.entries(root), kernel_cache.folder()
    size = sum(status.st_size for status in entries.values())
    print(f"folder   {root}{'' if kernel_cache.is_writable(root) else ', which is not writable'}")
    print(
        f"kernels  {len(entries):,}, of which {sum(path.parent != usable for path in entries):,} are another release's"
    )
    print(f"size     {size / 2**20:.1f} MiB of at most {kernel_cache.MOST_BYTES >> 20} MiB")
    return 0
