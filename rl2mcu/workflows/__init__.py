"""The Python function behind each command: these join trainer, codegen and host."""
