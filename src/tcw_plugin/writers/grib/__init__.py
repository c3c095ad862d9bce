"""GRIB2: ecCodes makes each message's header, and NumPy packs its values."""
