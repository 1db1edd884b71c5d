# An R adapter's end of exchange.py: `settings` and `read_array` in, `timed` for the fit (by the rule
# of timing.py), and `finish` with the answer.
needs <- function(package) if (!requireNamespace(package, quietly = TRUE)) quit(status = 77)

words <- commandArgs(trailingOnly = TRUE)
folder <- words[1]
settings <- lapply(gsub('^[^=]*=|"', "", words[-1]), function(word) {
  if (word %in% c("true", "false")) word == "true" else type.convert(word, as.is = TRUE)
})
names(settings) <- sub("=.*", "", words[-1])
threads <- as.integer(Sys.getenv("OMP_NUM_THREADS"))
seconds <- c()

read_array <- function(name) {
  path <- file.path(folder, "in", name)
  numbers <- readBin(path, "double", file.size(path) / 8)
  head <- seq_len(1 + numbers[1])
  if (numbers[1] < 2) numbers[-head] else array(numbers[-head], numbers[head[-1]])
}

# A table of codes as a frame whose categories are factors, and back.
as_frame <- function(table, levels) {
  frame <- as.data.frame(replace(table, is.na(table), NA)) # factor() would make NaN a level
  frame[levels > 0] <- lapply(frame[levels > 0], factor)
  frame
}
as_codes <- function(frame) {
  sapply(frame, function(x) if (is.factor(x)) as.double(as.character(x)) else x)
}

timed <- function(fit) {
  repeat {
    set.seed(1)
    seconds <<- c(seconds, system.time(result <- suppressWarnings(fit()))[["elapsed"]])
    if (length(seconds) == 7 || sum(seconds) >= as.double(Sys.getenv("BENCHMARK_SECONDS"))) break
  }
  result
}

finish <- function(...) {
  dir.create(file.path(folder, "out"))
  answer <- list(seconds = median(seconds), ...)
  for (name in names(answer)) {
    value <- answer[[name]]
    writeBin(as.double(c(length(dim(value)), dim(value), value)), file.path(folder, "out", name))
  }
}
