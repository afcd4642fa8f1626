"""Graders: one module for each lesson, and the functions below for assignments of your own."""

from autodiff.course.assignments import grade_function, grade_gradients, student_rng
from autodiff.course.feedback import Feedback

__all__ = ["Feedback", "grade_function", "grade_gradients", "student_rng"]
