# R's mice, on each of several tables of one shape.
source(Sys.getenv("BENCHMARK_EXCHANGE"))
needs("mice")

tables <- read_array("tables")
frames <- apply(tables, 1, as_frame, read_array("levels"))
draw <- function(frame) do.call(mice::mice, c(list(frame, printFlag = FALSE), settings))
invisible(mice::mice(mice::nhanes2, printFlag = FALSE)) # loads what it needs, outside the time
fits <- timed(function() lapply(frames, draw))

completed <- function(fit) sapply(mice::complete(fit, "all"), as_codes, simplify = "array")
finish(draws = aperm(sapply(fits, completed, simplify = "array"), c(4, 3, 1, 2)))
