"""Read arguments, call the library, print. Commands import the library when they run."""
