"""`python -m autodiff`, for when the `autodiff` command is not on the PATH."""

from autodiff.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
