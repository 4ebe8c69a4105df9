"""`checkpoint=path`: a job's partial, saved now and then, from which a later run resumes."""
