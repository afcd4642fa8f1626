import graphlib

import grimp

import autodiff as ad


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(
        "autodiff", "cache", exclude_type_checking_imports=True, cache_dir=None
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # It names any circle.
    assert order.index("autodiff.core.tensor") < order.index("autodiff.core.tape")


def test_the_public_names_are_those_in_all():
    assert dir(ad) == sorted(ad.__all__)
    assert all(getattr(ad, name) for name in ad.__all__)
    assert not {"Any", "difflib", "importlib"} & {*vars(ad)}
