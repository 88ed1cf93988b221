"""The arithmetic, on NumPy and Numba. Nothing here knows about Spark.

Kernels work on *codes*: an id's position in an array of distinct ids. Axis 0 is users and axis 1 is items.
A *member* belongs to the group being compared, and the *other* axis is the one that members are compared over.
"""
