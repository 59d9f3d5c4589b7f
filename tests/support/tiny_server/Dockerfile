FROM python:3.12-slim
COPY server.py /server.py
ENV TINY_HOST=0.0.0.0
CMD ["python3", "-S", "/server.py", "8000"]
