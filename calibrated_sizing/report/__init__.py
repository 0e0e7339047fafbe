"""What people read: the verdict, tables, figures and the folder of results."""
