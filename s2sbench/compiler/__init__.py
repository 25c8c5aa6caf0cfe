"""Turns a PyTorch model into a program for the C++ engine. docs/compiler.md describes the stages."""
