from .id_texts import id_column, typed_like

__all__ = ["id_column", "typed_like"]
