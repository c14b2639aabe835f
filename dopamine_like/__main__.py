"""`python -m dopamine_like`."""

from dopamine_like.cli.main import run

if __name__ == "__main__":
    run()
