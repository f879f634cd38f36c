"""The geometry of the aligned rewards."""

from vav_eval.polytope.polytope import Polytope as Polytope
