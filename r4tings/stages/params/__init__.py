"""Declaring Params: the descriptors, the checks of their values, and the mixins that several stages share."""

from r4tings.stages.params.descriptors import Configurable, Getter, IdList, ListSetter, Option, Setter

__all__ = ["Configurable", "Getter", "IdList", "ListSetter", "Option", "Setter"]
