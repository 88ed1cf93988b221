"""The arithmetic, on NumPy and Numba. Nothing here knows about Spark.

Ids are replaced by *codes*: positions in the sorted array of distinct ids, so that the smaller
code is the smaller id. Axis 0 is users and axis 1 is items. A *member* belongs to the group being
compared; the *other* axis is the one that members are compared over.
"""
