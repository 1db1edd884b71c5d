# Reads a file of draws with mice::as.mids, and returns the completed tables that mice then holds.
source(Sys.getenv("BENCHMARK_EXCHANGE"))
needs("mice")

long <- read.csv(settings$file, na.strings = "", stringsAsFactors = TRUE)
draws <- mice::complete(timed(function() mice::as.mids(long)), "all")
finish(draws = aperm(sapply(draws, data.matrix, simplify = "array"), c(3, 1, 2)))
