"""A loss and a penalty on data: values, gradients, duality gaps and problems with no optimum."""
