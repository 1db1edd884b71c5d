// Matrix completion by nuclear-norm regularisation. This header includes the whole interface.
#pragma once

#include "fastsoftimpute/biscale.hpp"
#include "fastsoftimpute/donors.hpp"
#include "fastsoftimpute/fold_in.hpp"
#include "fastsoftimpute/gaussian.hpp"
#include "fastsoftimpute/matrix.hpp"
#include "fastsoftimpute/model.hpp"
#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"
#include "fastsoftimpute/partial_svd.hpp"
#include "fastsoftimpute/problem.hpp"
#include "fastsoftimpute/result.hpp"
#include "fastsoftimpute/solve.hpp"
#include "fastsoftimpute/top_columns.hpp"
#include "fastsoftimpute/trees.hpp"
#include "fastsoftimpute/unshrink.hpp"
