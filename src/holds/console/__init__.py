"""The operator's console, under /console. Pages are rendered here, and work without JavaScript.

site        its routes, its error pages and its static files
sessions    who is logged in
visit       one request: its caller, its query and its form, and the page that answers it
pages/      one module per subject, with templates/ to match
actions/    what an operator can do, and the one way in which all of it is done
lookups     the reads that only the console needs
formats     amounts, times and codes as people read them
charts      where the marks of a chart go
"""
