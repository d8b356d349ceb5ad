"""Writes the manual's generated tables from the product's own models, commands and catalogues. Run `make docs`.

A page asks for a table with a pair of comments, and everything between them is replaced:

    <!-- generated: keys HostMount -->
    <!-- end -->
"""
