# R's softImpute. The setting `dense` hands it a matrix with NA in the gaps instead of its sparse
# class.
source(Sys.getenv("BENCHMARK_EXCHANGE"))
needs("softImpute")
suppressMessages(library(softImpute))

rows <- read_array("rows") + 1
cols <- read_array("cols") + 1
shape <- read_array("shape")
if (isTRUE(settings$dense)) {
  x <- matrix(NA_real_, shape[1], shape[2])
  x[cbind(rows, cols)] <- read_array("values")
} else {
  x <- new("Incomplete", Matrix::sparseMatrix(rows, cols, x = read_array("values"), dims = shape))
}
settings$dense <- NULL

fit <- timed(function() do.call(softImpute, c(list(quote(x)), settings)))
finish(left = as.matrix(fit$u) %*% diag(fit$d, length(fit$d)), right = as.matrix(fit$v))
