"""`mdpdsl play`: a page in the browser, on which the answer follows the model's text.

The `page` turns what is typed into a question. A `worker`, which is a process of its own, answers
it by one of the `jobs`, and those only call the public API.
"""
