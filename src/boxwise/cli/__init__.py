"""The `boxwise` command. It uses the library as any program would."""
