"""The tutor: a folder for each public function, and the experiments that they share."""
