"""The built-in strategies. They are named rather than imported, since the models load SciPy."""

PARTITIONS = {
    "auto": "grovetune.strategies.partition.grove:Grove",
    "treebo": "grovetune.strategies.partition.treebo:TreeBO",
    "spbopt": "grovetune.strategies.partition.spbopt:SPBOpt",
    "spbopt-axis": "grovetune.strategies.partition.spbopt_axis:AxisTree",
    "gp": "grovetune.strategies.partition.whole:GlobalGP",
    "random": "grovetune.strategies.partition.whole:Random",
    "grid": "grovetune.strategies.partition.whole:Grid",
}
