"""Spaces of architectures."""

from archscout.spaces.base import Space
from archscout.spaces.cell import Cell
from archscout.spaces.chain import Chain
from archscout.spaces.composite import OneOf, Product
from archscout.spaces.darts_cell import DartsCell
from archscout.spaces.edge_cell import EdgeCell
from archscout.spaces.node_cell import NodeCell
from archscout.spaces.operations import Op
from archscout.spaces.parameters import Choice, Float, Int, Ordinal

__all__ = [
    "Cell",
    "Chain",
    "Choice",
    "DartsCell",
    "EdgeCell",
    "Float",
    "Int",
    "NodeCell",
    "OneOf",
    "Op",
    "Ordinal",
    "Product",
    "Space",
]
