"""Spreadsheets as another program writes them."""

import openpyxl


def write_a_workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    book.save(path)
    return path
