from every_algorithm import algorithm, make, toy

__all__ = ["algorithm", "make", "toy"]
