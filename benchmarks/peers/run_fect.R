# R's fect, with unit and period effects.
source(Sys.getenv("BENCHMARK_EXCHANGE"))
needs("fect")

panel <- as.data.frame(read_array("panel"))
roles <- list(data = panel, index = c("V1", "V2"), Y = "V3", D = "V4", force = "two-way")
if (ncol(panel) > 4) roles$X <- names(panel)[-(1:4)]
arguments <- c(roles, parallel = threads > 1, cores = threads, settings)
fit <- timed(function() suppressMessages(do.call(fect::fect, arguments)))
finish(estimate = fit$att.avg, se = if (isTRUE(settings$se)) fit$est.avg[, "S.E."] else NaN)
