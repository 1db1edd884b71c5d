# R's missForest.
source(Sys.getenv("BENCHMARK_EXCHANGE"))
needs("missForest")
needs("ranger")

frame <- as_frame(read_array("table"), read_array("levels"))
arguments <- c(list(frame, num.threads = threads), settings)
fit <- timed(function() do.call(missForest::missForest, arguments))
finish(filled = as_codes(fit$ximp))
