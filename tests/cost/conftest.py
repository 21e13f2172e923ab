from tests.rig.fixtures import box

__all__ = ["box"]
