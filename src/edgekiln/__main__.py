"""`python -m edgekiln`."""

from edgekiln.cli import main

if __name__ == "__main__":
    main()
