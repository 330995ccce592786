#include "amica/recordings/recording.h"
