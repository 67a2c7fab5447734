"""Answers for people: pictures, pages, counts and archives.

Each call has a module here: `inspection`, `studying`, `model_page`, `sweeping`, `export` and `demo`. Their
parts are in the sub-packages, and the other modules are shared.
"""
