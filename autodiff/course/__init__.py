"""The graders behind the exercises, one module for each lesson. They give the answers away."""
