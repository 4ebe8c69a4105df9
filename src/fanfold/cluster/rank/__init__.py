"""Every rank: its main thread polls MPI, while another runs tasks through the usual scheduler."""
