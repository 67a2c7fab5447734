"""`python -m gpurqa` is the `gpurqa` command."""

from gpurqa.cli import main

if __name__ == "__main__":
    main()
