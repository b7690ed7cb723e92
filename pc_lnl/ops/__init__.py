"""Tensor functions on `keras.ops`, for any back end."""

from pc_lnl.ops.eigen import eigh_3x3, structure_tensor
from pc_lnl.ops.fusing import computed_once
from pc_lnl.ops.gather import gather, gather_max, gather_sum, in_degree
from pc_lnl.ops.grid import cell_neighbours, column_numbers, occupied_cells, pool_cells
from pc_lnl.ops.neighbours import approximate_knn, knn
from pc_lnl.ops.reductions import cloud_moments, edge_max, rescale
from pc_lnl.ops.rotation import rotate_about_z, transform
from pc_lnl.ops.sampling import farthest_points
