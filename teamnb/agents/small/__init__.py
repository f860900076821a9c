"""What the embedded model needs done differently.

Its context is stored like any other, with `task_assign` and `task_report` calls in it, so another model can take it
over. `grammar` suits llama.cpp, whatever model it runs. `prompts` and `view` suit the 350M default.
"""
