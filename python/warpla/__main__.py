"""The `warpla` command."""

import sys

from warpla import _core, _ranks


def main() -> int:
    return _core.run_command(["warpla", *sys.argv[1:]], _ranks.world)


if __name__ == "__main__":
    sys.exit(main())
