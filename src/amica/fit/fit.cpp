#include "amica/fit/fit.h"
